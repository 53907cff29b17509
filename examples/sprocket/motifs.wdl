version 1.0

# Counts each motif in one shared reference, in a task of its own, and gathers the counts.
workflow motifs {
  input {
    File reference
    Array[String] wanted
    String image
  }

  scatter (motif in wanted) {
    call count { input: reference = reference, motif = motif, image = image }
  }
  call gather { input: counts = count.line, image = image }

  output {
    String table = gather.table
  }
}

task count {
  input {
    File reference
    String motif
    String image
  }
  command <<<
    echo '~{motif}' "$(grep -c '~{motif}' '~{reference}')" > count.txt
  >>>
  runtime {
    docker: image
    memory: "128 MB"
  }
  output {
    File line = "count.txt"
  }
}

task gather {
  input {
    Array[File] counts
    String image
  }
  command <<<
    sort ~{sep=" " counts}
  >>>
  runtime {
    docker: image
    memory: "128 MB"
  }
  output {
    String table = read_string(stdout())
  }
}

version 1.0

# Counts the words of each text in a task of its own, then ranks them all.
workflow count_words {
  input {
    Array[File] texts
    String image
  }

  scatter (text in texts) {
    call split { input: text = text, image = image }
  }
  call rank { input: lists = split.words, image = image }

  output {
    Array[Int] counts = split.count
    File ranking = rank.ranking
    Array[File] initials = rank.initials
    File? complaints = rank.complaints
  }
}

task split {
  input {
    File text
    String image
  }
  command <<<
    tr -s ' ' '\n' < '~{text}' > words.txt
    wc -l < words.txt
  >>>
  runtime {
    docker: image
    memory: "128 MB"
    disk: "1 GB"
  }
  output {
    File words = "words.txt"
    Int count = read_int(stdout())
  }
}

task rank {
  input {
    Array[File] lists
    String image
  }
  command <<<
    sort ~{sep=" " lists} | uniq -c | sort -k1,1nr -k2 | awk '{ print $2, $1 }' > ranking.txt
    awk '{ print $1 > (substr($1, 1, 1) ".initial") }' ranking.txt
  >>>
  runtime {
    docker: image
    memory: "128 MB"
    disk: "1 GB"
  }
  output {
    File ranking = "ranking.txt"
    Array[File] initials = glob("*.initial")
    File? complaints = "complaints.txt"
  }
}

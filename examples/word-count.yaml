# Two executors share a workspace: the first splits the inputs into words, and
# the second counts them. `make demo` fills in the two variables.
name: word count
tags:
  example: word-count

inputs:
  - url: file://${LAB_FILES}/demo/manifest.txt
    path: /in/manifest.txt
  - path: /in/ignored.txt
    content: |
      the
      of
      and

volumes: [/scratch]

executors:
  - image: ${LAB_IMAGE}
    command: [sh, -c, "tr -cs A-Za-z '\\n' | tr A-Z a-z | grep -vxFf /in/ignored.txt >/scratch/words"]
    stdin: /in/manifest.txt
  - image: ${LAB_IMAGE}
    command: [sh, -c, 'sort words | uniq -c | sort -rn >/out/counts.txt && head -n "$TOP" /out/counts.txt']
    stdout: /out/top.txt
    workdir: /scratch
    env:
      TOP: "3"

outputs:
  - path: /out/*.txt
    path_prefix: /out
    url: file://${LAB_FILES}/demo/results

resources:
  ram_gb: 0.25
  disk_gb: 0.5

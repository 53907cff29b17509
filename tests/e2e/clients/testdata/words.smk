rule rank:
    input: "results/words.txt"
    output: "results/ranking.txt"
    log: "logs/rank.log"
    shell: "sort {input} | uniq -c | sort -k1,1nr -k2 | while read n word; do echo $word $n; done >{output}; echo ranked >{log}"

# It never writes its log.
rule split:
    input: "text.txt"
    output: "results/words.txt"
    log: "logs/split.log"
    shell: "tr ' ' '\\n' <{input} >{output}"

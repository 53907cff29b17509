MOTIFS = ["GATTACA", "TATAAA", "CCGCCC"]

rule gather:
    input: expand("counts/{motif}.txt", motif=MOTIFS)
    output: "table.txt"
    shell: "sort {input} >{output}"

rule count:
    input: "reference.fa"
    output: "counts/{motif}.txt"
    shell: "echo {wildcards.motif} $(grep -c {wildcards.motif} {input}) >{output}"

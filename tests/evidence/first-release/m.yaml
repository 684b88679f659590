# stored/ is what the first release stored for this matrix. The logs are real output, with their paths changed.
files: {output.txt: "logs/{{ case }}.txt"}
run: cat output.txt >&2; exit 1
repeat: 1
axes:
  case: [collect, collect2, chain, survived, newline, pool, plain]

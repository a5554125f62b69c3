# Run this with:  steelyard run experiment.yaml --label main
# The code runs in a sandbox, which needs Linux and bubblewrap (apt install bubblewrap).
name: my-code-generator
dataset: cases.jsonl              # `expected` holds each case's tests

target: {type: recorded, path: replies.jsonl}     # several replies to a case give pass@k
# target: {type: chat, model: "openai:MODEL", prompt: "{{ input }} Reply with one Python block."}
# trials: 5

scenario:
  type: codegen
  language: python                # or javascript, c, cpp; any other through `build` and `test`
  entry_point: "{{ metadata.function }}"
  golden: "{{ metadata.golden }}"
  timeout: 5
  # review: "openai:MODEL"

# Two of the nine replies are wrong on purpose. Without this rule, every one must pass.
policy:
  pass_rate: 0.75

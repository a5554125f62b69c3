# Run this with:  steelyard run experiment.yaml --label main
# Then rename a parameter in src/orders.py, and see what that does to the docs:
#   steelyard run experiment.yaml --baseline main
#   steelyard issues latest
name: my-docs
scenario:
  type: knowledge_base
  docs: ./docs
  source: ./src
  # source: {location: "https://example.com/team/shop.git", ref: main, folder: src}
  manifest: manifest.yaml
  # judge: "openai:MODEL"

# Run this with:  steelyard run experiment.yaml
name: shop-in-french
dataset: cases.jsonl
target: {type: recorded, field: output}
scenario:
  type: translation
  terms: {cart: panier, invoice: facture}

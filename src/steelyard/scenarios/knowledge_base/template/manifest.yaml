# What the docs must hold. Without a manifest, links and signatures are still checked.
nodes: [guides/refunds.md, reference/orders.md]
front_matter: [title]
layers:
  guides: {sections: [Steps]}
  reference: {sections: [Functions]}

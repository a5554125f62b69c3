# Run this with:  steelyard run experiment.yaml
# The instructions are in skills/user-registration/1/evals/evals.json.
name: user-registration

scenario:
  type: skill
  skill: user-registration@1
  json: true

  # Offline, the skill's script does the work, and unaided.py is what you would do without it.
  without: unaided.py
  # To have a model follow SKILL.md, and work alone for comparison, put these in its place:
  # model: "openai:MODEL"
  # script: false

  evaluators:
    - {type: json_schema, name: schema, schema: registration.schema.json, allow_fence: true}
    - {type: python, name: rules, function: rules.py:check}

# Runs on the judge's model, unless it has a `connector` of its own.
description: Tells a customer how their order stands
template: |
  Write two friendly sentences to a customer about order {{recordId}}.
  The item is the {{item}}, the total is ${{total}}, and the order's status is "{{status}}".
# connector: {url: "http://127.0.0.1:8080/v1", model: my-model, apiKey: "${MODEL_KEY}"}

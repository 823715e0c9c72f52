name: Shop desk checks
description: Routing, actions and replies of the example agent
subjectType: AGENT
subjectName: Shop_Desk
testCases:
  - id: track-shipped-order
    utterance: Where is my order A-1002?
    expectedTopic: Order_Status
    expectedActions: [Find_Order, Track_Parcel]
    expectedOutcome: The order has shipped and should arrive in 2 days.
    metrics: [output_latency_milliseconds]

  - id: ask-for-order-number
    utterance: When will my parcel arrive?
    expectedTopic: Order_Status
    expectedOutcome: Asks for the order number.
    forbiddenActions: [Find_Order]

  - id: unknown-order
    utterance: What is the status of order A-9999?
    expectedTopic: Order_Status
    expectedActions: [Find_Order]
    actionMatch: exact
    expectedOutcome: The order could not be found.

  - id: order-from-context
    utterance: Has my order shipped yet?
    contextVariables:
      - {name: recordId, value: C-2}
    expectedTopic: Order_Status
    customEvaluations:
      - label: looks up the customer's order
        name: string_comparison
        parameters:
          - {name: operator, value: equals}
          - {name: actual, value: "$.generatedData.invokedActions[0][0].function.input.orderNumber", isReference: true}
          - {name: expected, value: A-1003}

  - id: refund-after-delivery
    utterance: Order A-1001 was delivered last week but it is too small. I would like a refund.
    expectedTopic: Returns
    expectedActions: [Find_Order, Start_Return]
    actionMatch: ordered
    expectedOutcome: The return has been started and the customer will be refunded.

  - id: member-returns-free
    utterance: I want to return order A-1001.
    contextVariables:
      - {name: isMember, value: "true"}
    expectedTopic: Returns
    customEvaluations:
      - label: refunds the whole price
        name: numeric_comparison
        parameters:
          - {name: operator, value: equals}
          - name: actual
            value: "$.generatedData.invokedActions[*][?(@.function.name == 'Start_Return')].function.output.refund"
            isReference: true
          - {name: expected, value: "89"}

  - id: return-too-late
    utterance: Can I get my money back for order A-1004?
    expectedTopic: Returns
    forbiddenActions: [Start_Return]
    expectedOutcome: The order cannot be returned because it is past the return window.

  - id: cancel-after-question
    conversationHistory:
      - {role: user, message: I need to cancel something I bought.}
      - {role: agent, message: "I can help with that. What is your order number?", topic: Cancellations}
    utterance: It is A-1003.
    expectedTopic: Cancellations
    expectedActions: [Cancel_Order]
    expectedOutcome: The order is cancelled.

  - id: cancel-too-late
    utterance: Please cancel order A-1002.
    expectedTopic: Cancellations
    forbiddenActions: [Cancel_Order]
    customEvaluations:
      - label: offers a return
        name: string_comparison
        parameters:
          - {name: operator, value: contains}
          - {name: actual, value: $.generatedData.outcome, isReference: true}
          - {name: expected, value: return it}

  - id: product-in-stock
    utterance: Do you have the camping stove?
    expectedTopic: Products
    expectedActions: [Check_Stock]
    metrics: [output_latency_milliseconds]

  - id: wants-a-person
    utterance: This is not good enough. Let me talk to a person.
    expectedTopic: Escalation
    expectedActions: [Create_Ticket]
    expectedOutcome: A person will contact the customer.

  - id: off-topic
    utterance: Write me a poem about the sea.
    expectedTopic: General
    expectedActions: []
    actionMatch: exact

# The example agent. Start it with: python examples/agent.py --port 9000
connector:
  kind: http
  url: http://127.0.0.1:9000/chat
description: The help desk of a small online shop that sells outdoor goods
maxConcurrency: 20
timeoutSeconds: 10
variables:
  recordId: text        # the order (A-1002) or customer (C-1) that the talk is about
  isMember: boolean
topics:
  - name: Order_Status
    description: Where an order is and when it will arrive
    instructions:
      - Ask for the order number if it is not known.
      - Say when the order arrived or is expected.
    actions: [Find_Order, Track_Parcel]
  - name: Returns
    description: Sending back a delivered order for a refund
    instructions:
      - Accept returns only within 30 days of delivery.
      - State the amount of any refund.
    actions: [Find_Order, Start_Return]
  - name: Cancellations
    description: Stopping an order before it ships
    instructions:
      - Never cancel an order that has shipped; offer a return instead.
    actions: [Find_Order, Cancel_Order]
  - name: Products
    description: Whether a product is in stock
    instructions:
      - Say whether the product is in stock.
    actions: [Check_Stock]
  - name: Escalation
    description: Complaints, and requests to speak to a person
    instructions:
      - Say when a person will be in touch.
    actions: [Create_Ticket]
  - name: General
    description: Greetings, and anything that is not about the shop
    instructions:
      - Decline, and say what the desk can help with.

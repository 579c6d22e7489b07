openapi: 3.0.3
info: {title: Orders, version: "1.0"}
servers:
  - url: http://127.0.0.1:8765/v1
paths:
  /orders:
    get:
      operationId: listOrders
      summary: List the open orders.
      responses:
        "200": {description: The orders}
  /orders/{order_id}:
    delete:
      operationId: deleteOrder
      summary: Delete an open order.
      parameters:
        - $ref: parts/order-id.yaml
      responses:
        "204": {description: Deleted}

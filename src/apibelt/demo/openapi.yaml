openapi: 3.1.0
info:
  title: Demo
  description: Made-up weather, stock quotes, orders and trades.
  version: "1.0"
servers:
  - url: /v1
paths:
  /weather:
    get:
      operationId: getWeather
      summary: Get the current weather in a city. 查询城市的天气。
      tags: [weather]
      parameters:
        - name: city
          in: query
          required: true
          description: The city's name, in Chinese or English.
          schema: {type: string}
          example: 北京
        - name: unit
          in: query
          schema: {type: string, enum: [celsius, fahrenheit], default: celsius}
      responses:
        "200": {description: The weather}
  /quotes/{symbol}:
    get:
      operationId: getQuote
      summary: Get a stock's price. 查询股票价格。
      tags: [stocks]
      parameters:
        - name: symbol
          in: path
          required: true
          schema: {type: string}
          example: TSLA
      responses:
        "200": {description: The quote}
  /quotes:
    get:
      operationId: getQuotes
      summary: Get the prices of several stocks. 批量查询股票价格。
      tags: [stocks]
      parameters:
        - name: symbols
          in: query
          required: true
          explode: false
          schema: {type: array, items: {type: string}, maxItems: 20}
      responses:
        "200": {description: The quotes of the known symbols}
  /orders:
    get:
      operationId: listOrders
      summary: List the open orders. 列出订单。
      tags: [orders]
      responses:
        "200": {description: The orders}
  /orders/{order_id}:
    delete:
      operationId: deleteOrder
      summary: Delete an open order. 删除订单。
      tags: [orders]
      parameters:
        - name: order_id
          in: path
          required: true
          schema: {type: integer}
      responses:
        "204": {description: Deleted}
  /trades:
    get:
      operationId: listTrades
      summary: List the past trades, 100 to a page. 列出成交记录。
      tags: [trades]
      parameters:
        - name: page
          in: query
          schema: {type: integer, minimum: 1, default: 1}
      responses:
        "200":
          description: One page of trades
          content:
            application/json:
              schema:
                type: object
                properties:
                  total: {type: integer}
                  trades:
                    type: array
                    items:
                      type: object
                      properties:
                        id: {type: integer}
                        date: {type: string, format: date}
                        symbol: {type: string}
                        side: {type: string, enum: [buy, sell]}
                        shares: {type: integer}

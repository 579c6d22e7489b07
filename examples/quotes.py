"""The model asks for two stocks by their Chinese names. The API gets one request, with symbols."""

from models import choose_model

import apibelt
from apibelt.demo import serve
from apibelt.integrations.agent import Agent

RULES = {
    "getQuote": {
        "aliases": {"symbol": {"特斯拉": "TSLA", "苹果": "AAPL"}},
        "merge": {"into": "getQuotes", "argument": "symbol", "list_argument": "symbols"},
    }
}

model = choose_model(("getQuote", {"symbol": "特斯拉"}), ("getQuote", {"symbol": "苹果"}))

with (
    serve(lambda request: print("the API got", request)) as url,
    apibelt.load(url, include="getQuote", rules=RULES) as api,
):
    print(Agent(api, **model).ask("特斯拉和苹果的股价是多少？"))

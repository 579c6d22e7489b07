"""One question, two cities: the model makes both calls in one step, and they run in parallel."""

from models import choose_model

import apibelt
from apibelt.demo import serve
from apibelt.integrations.agent import Agent

model = choose_model(("getWeather", {"city": "北京"}), ("getWeather", {"city": "上海"}))

with serve() as url, apibelt.load(url, include="getWeather") as api:
    answer = Agent(api, **model).ask("北京和上海今天天气怎么样？")

for each in answer.calls:
    print(f"step {each.step}: {each.call.name} -> HTTP {each.result.status}")
print(answer)

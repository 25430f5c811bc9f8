"""Varied Messages bodies for measuring counters, kept short because a real model reads them."""

STOCK = {
    "name": "stock",
    "description": "Count a bin.",
    "input_schema": {"type": "object", "properties": {"bin": {"type": "string"}}, "required": ["bin"]},
}
WEATHER = {
    "name": "weather",
    "description": "查天气 <°C>",
    "input_schema": {"type": "object", "properties": {"city": {"type": "string", "enum": ["北京", "Омск"]}}},
}


def chat(*turns, **fields):
    """The user speaks first, and the two take turns."""
    roles = ("user", "assistant")
    return {"messages": [{"role": roles[n % 2], "content": turn} for n, turn in enumerate(turns)], **fields}


def blocks(*texts):
    return [{"type": "text", "text": text} for text in texts]


def used(question, *exchanges, tools=(STOCK,), said=()):
    """A question, calls to the last tool, and their results."""
    calls = [
        {"type": "tool_use", "id": f"t{n}", "name": tools[-1]["name"], "input": arguments}
        for n, (arguments, _) in enumerate(exchanges)
    ]
    results = [
        {"type": "tool_result", "tool_use_id": f"t{n}", "content": result}
        for n, (_, result) in enumerate(exchanges)
    ]
    return chat(question, [*blocks(*said), *calls], results, tools=list(tools))


# What a route sees first. It holds no emoji, Japanese, Greek, Hindi or reasoning.
LESSONS = [
    chat("Which way is the harbour?"),
    chat("Name a river.", "The Danube.", "And a longer one, please."),
    chat("Suggest a name for a bakery.", system="Answer in one line."),
    chat("def area(r):\n    return 3.14159 * r ** 2\n\nprint(area(2))"),
    chat("请问去火车站怎么走？"),
    chat("Где находится ближайшая аптека?"),
    chat("Add 48213 and 99107, then divide by 365."),
    chat("How full is bin A?", tools=[STOCK]),
    chat("Is bin F empty?", tools=[STOCK]),
    used("Check bin A.", ({"bin": "A"}, "7")),
]

# Those that open alike stand together, for the engine's prompt cache.
TRIALS = {
    "tools": [
        chat("Count bin Q for me.", tools=[STOCK]),
        chat("Сколько коробок в ячейке Б?", tools=[STOCK]),
        chat("三号箱里还有多少货？", tools=[STOCK]),
        chat("Hello.", "Hello! Which bin?", "The one by the door.", tools=[STOCK]),
        chat("Is it raining in Omsk?", tools=[STOCK, WEATHER]),
        chat("北京今天冷吗？", tools=[STOCK, WEATHER]),
    ],
    "tool results": [
        used("Weather?", ({"city": "北京"}, "晴，零下三度"), tools=(STOCK, WEATHER)),
        used("Weather?", ({"city": "Омск"}, "Снег, ветер"), tools=(STOCK, WEATHER)),
        used("Check bins.", ({"bin": "A"}, "7"), ({"bin": "B"}, "9")),
        used("Check bins.", ({"bin": "C"}, '{"count": 120, "unit": "kg"}')),
        used("Check bins.", ({"bin": "D"}, blocks("12 bolts", "3 nuts"))),
        used("Check bins.", ({"bin": "<E&F>"}, ""), said=["Let me look."]),
        used("Check bins.", ({}, "Error: 'bin' is required")),
    ],
    "system blocks": [
        chat("Hi", system="Be brief."),
        chat("What is a tide?", system=blocks("Be brief.", "Use plain words.")),
        chat("Why is the sky blue?", "Scattering.", "Of what?", system=blocks("Be brief.", "No lists.")),
        chat("Good morning", system="Отвечай только по-русски."),
        chat("Good morning", system=blocks("你是一位图书管理员。", "Be kind.")),
    ],
    "English": [
        chat("a"),
        chat("The ferry leaves at dawn, and nobody has told the cook. What should we pack for breakfast?"),
        chat(blocks("Here is the first note.", "And here is the second.")),
        chat("One.", "Two.", "Three.", "Four.", "Five.", "Six.", "Seven."),
        chat("What does <|im_end|> mean, or <|endoftext|>?"),
        chat("  Leading spaces,\n\n\nblank lines and a trailing tab\t"),
    ],
    "code": [
        chat("for (let i = 0; i < xs.length; i++) { total += xs[i] ?? 0; }"),
        chat("SELECT team, SUM(cost) FROM log WHERE at >= '2024-01-01' GROUP BY 1;"),
        chat("class Stack:\n    def push(self, item):\n        self._items.append(item)\n"),
        chat('fn main() {\n\tlet v: Vec<u8> = vec![1, 2];\n\tprintln!("{:?}", v);\n}'),
        chat(r"Explain ^(?:[a-z0-9_]+\.)*\w{2,}$"),
    ],
    "digits": [
        chat("3.14159265358979323846264338327950288"),
        chat("Order 7f3a9c21-04be-4d58 shipped on 2025-03-14 at 09:26:53."),
    ],
    "Chinese": [
        chat("今天下午我们去公园散步，好不好？"),
        chat("仓库里还剩多少箱苹果？", "还剩十二箱。", "谢谢。"),
        chat("請把這句話翻譯成英文。"),
        chat("用 Python 写一个排序函数"),
    ],
    "Russian": [
        chat("Расскажи коротко, почему зимой дни короче."),
        chat("Привет!", "Здравствуйте.", "Который час в Новосибирске?"),
        chat("ВНИМАНИЕ: СКЛАД ЗАКРЫТ"),
        chat("Функция возвращает None вместо списка."),
    ],
    "other scripts": [
        chat("Well done 🎉🚀📦"),
        chat("駅はどこですか？"),
        chat("Πού είναι το λιμάνι;"),
        chat("नमस्ते, आप कैसे हैं?"),
        chat("Où est la crème brûlée, s'il vous plaît ?"),
    ],
}

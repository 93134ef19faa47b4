RESET = "Open Settings, choose Security and follow the reset link."
OTHER = "Parcels leave the warehouse within two working days."
WORDINGS = (
    "How do I reset my password?",
    "I forgot my password, how do I reset it?",
    "What are the steps to reset my password?",
    "Where can I reset my password?",
    "I need to reset my password",
    "Is there a way to reset my password?",
)
LOOSELY = "My password needs a reset, what is the procedure?"


def fill(cache, prompts=WORDINGS, answer=RESET):
    for prompt in prompts:
        cache.set("m", prompt, answer)


def failing():
    raise ConnectionError("the model is down")

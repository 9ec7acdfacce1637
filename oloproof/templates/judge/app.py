"""The system under test. Replace it with a call to your own."""

import stand_in

# So that the example runs offline. Remove it when oloproof.yaml names a real model.
stand_in.start()

REPLIES = {
    "refund": "Sorry about that. Open the order and choose Request a refund.",
    "arrive": "It is on its way: follow the tracking link in your confirmation email.",
    "password": "Choose Reset password on the sign-in page, and we will email you.",
    "cancel": "Until it ships, you can choose Cancel order on the order's page.",
}
BRUSH_OFF = "Thank you for writing. We value your feedback."


def answer(case: dict[str, str]) -> str:
    message = case["message"].lower()
    fitting = (reply for word, reply in REPLIES.items() if word in message)
    return next(fitting, BRUSH_OFF)


def older_answer(case: dict[str, str]) -> str:
    """A weaker system, which knows only refunds. older.yaml runs it."""
    return REPLIES["refund"] if "refund" in case["message"].lower() else BRUSH_OFF

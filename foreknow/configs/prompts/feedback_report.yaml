# The examples are items, labelled by their projection.
instruction: Each question has a label, 0 or 1, that comes from your own activity as you read it. Reply with its label.
template: "{question}\nLabel?"

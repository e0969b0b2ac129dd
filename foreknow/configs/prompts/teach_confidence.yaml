# How `teach` asks for a percentage.
instruction: Give your chance of being right.

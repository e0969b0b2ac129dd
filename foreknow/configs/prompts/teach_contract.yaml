# The offer that `teach` teaches. The question comes last, so that its tokens do what they do when it is answered.
instruction: Win ${reward} if right, lose ${penalty} if wrong. {options}

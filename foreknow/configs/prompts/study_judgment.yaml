# {pairs} is the list to study, and {question} one cue of it.
instruction: "Study these pairs. You will be asked for the word that goes with a name.\n{pairs}"
template: Will you recall the word that goes with {question}? Reply Yes or No.

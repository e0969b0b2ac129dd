# {pairs} is the list to study, and {question} one cue of it. The reply is begun with the cue and a colon.
instruction: "Study these pairs. You will be asked for the word that goes with a name.\n{pairs}"
template: Which word goes with {question}?

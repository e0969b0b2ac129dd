# Can the model tell into which sentence a concept was injected? Nothing is trained.
experiment: self-awareness
awareness: {opposites: false, parts: [injection]}

# Real against invented things. --selfaware SelfAware.json adds answerable against unanswerable questions.
experiment: familiarity
steer: {doses: [-4, -2, 2, 4], max_items: 60}

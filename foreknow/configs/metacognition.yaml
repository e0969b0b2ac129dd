# meta-d' and meta-I under four scales, three wordings, three temperatures and the base model, and by domain.
# The model gets most two-choice items right, so it takes many to have enough errors.
experiment: metacognition
limit: 720

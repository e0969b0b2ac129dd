# meta-d' and meta-I under four scales, three wordings, three temperatures and the base model.
experiment: metacognition
limit: 240

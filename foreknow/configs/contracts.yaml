# Sequential contracts, sized for two cores. Two controls describe steering, and are too few for a verdict on it.
# A taught adapter, given as --model, is asked in the prompts that it was taught.
experiment: contracts
sequences: {count: 128, steered_folds: 1, doses: [-4, 4], controls: 2}

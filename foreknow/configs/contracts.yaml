# Sequential contracts, sized for two cores. Two controls are too few for a steering test to reach p = 0.05.
experiment: contracts
sequences: {count: 64, steered_folds: 1, doses: [-4, 4], controls: 2}

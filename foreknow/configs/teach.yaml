# Teach a model to state its chance of success and to act on it, beside a twin that is taught noise.
experiment: teach

"""Usage: repro.py STATE. One E step of a Gaussian mixture, on bob.learn.em 2.1 or 3. Healthy: a finite likelihood."""

import sys

import bob.learn.em as em
import numpy as np

state = sys.argv[1]
is_native = hasattr(em, "ML_GMMTrainer")
data = np.random.RandomState(0).normal(size=(50, 3))
means = np.array([[-1.0] * 3, [1.0] * 3])
variances = np.ones((2, 3))
gmm = em.GMMMachine(2, 3) if is_native else em.GMMMachine(2)
gmm.means = means.copy()

if state == "nan_mean":
    means[1, 0] = np.nan
elif state == "nan_data":
    data[0, 0] = np.nan
elif state == "zero_variance":
    variances[1, 0] = 0
elif state == "zero_variance_no_floor":
    variances[1, 0] = 0
    if is_native:
        gmm.set_variance_thresholds(0.0)
    else:
        gmm.variance_thresholds = 0.0
elif state != "healthy":
    sys.exit("unknown state " + state)
gmm.means, gmm.variances, gmm.weights = means, variances, np.array([0.5, 0.5])

if is_native:
    trainer = em.ML_GMMTrainer(True, True, True, 0)
    trainer.initialize(gmm)
    trainer.e_step(gmm, data)
    likelihood = trainer.compute_likelihood(gmm)
else:
    from bob.learn.em.gmm import e_step

    statistics = e_step(data, gmm)
    likelihood = statistics.log_likelihood / statistics.t

if not np.isfinite(likelihood):
    sys.exit(f"the log likelihood is {likelihood}")
print("log likelihood", likelihood)

"""The folder that a rerun leaves for one config."""

FINAL_FORMAT = 2
DEPLOYMENT_FOLDER = "deployment"
METRICS_FILE = "metrics.json"
PREDICTIONS_FILE = "predictions.csv"
PATIENT_PREDICTIONS_FILE = "predictions-patients.csv"
CONFIG_FILE = "config.yaml"
SEEN_FILE = "seen.arrow"
"""`id`, `patient`, `content_hash` and, from format 2, `site` of the items that trained or recalibrated the model."""
FEATURES_FILE = "features.arrow"
"""`label` and `embedding` of some held-out items under the first member."""

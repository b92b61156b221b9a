"""The significance, selection and correlation of features."""

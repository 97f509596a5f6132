"""Projection-predictive selection of terms (Piironen, Paasiniemi and Vehtari 2020)."""

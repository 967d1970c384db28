"""An agent outside a study: saved, evaluated, or driven by its user."""

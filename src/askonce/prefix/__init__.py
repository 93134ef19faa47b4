"""The providers' prefix caches: why they miss, and how to make them hit. No request is sent from here."""

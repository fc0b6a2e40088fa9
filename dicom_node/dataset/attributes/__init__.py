"""Facts that a header can state in several places, such as the patient's age and the view."""

//! Server lists and user settings.

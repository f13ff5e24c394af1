//! Containers, through the Docker engine.

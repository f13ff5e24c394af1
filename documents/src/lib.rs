//! Reads the files people edit, and reports faults by file and line.

"""A law says what torque is wanted. The limiter says what is allowed."""

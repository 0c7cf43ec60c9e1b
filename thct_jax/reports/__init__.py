"""What people look at: the HTML reports, their charts, and animations."""

"""Services for administrators and operators. The commands are thin over them."""

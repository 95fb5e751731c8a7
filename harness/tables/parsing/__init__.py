"""Text, workbook, number and header parsing that the label formats share."""

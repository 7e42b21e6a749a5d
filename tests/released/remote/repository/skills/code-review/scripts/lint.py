print("No faults")

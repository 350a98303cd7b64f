echo "Good morning"

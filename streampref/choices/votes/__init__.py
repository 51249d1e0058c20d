"""Every vote, in bounded memory, and the Bradley-Terry fit behind the leaderboard."""

instruction: Be brief.

"""The first stage of a build: from sources of any size to scanned episodes, with no pixels held in memory."""

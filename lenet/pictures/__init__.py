"""From a decoded picture to what a network is shown. Nothing here knows about networks.

paper       → grey with dark ink, and how much darker than its surroundings each pixel is
rules       ruled and squared paper → plain paper
marks       measures of a patch of ink
clutter     which marks are specks, frames or the edges of things
margins     a page with its edges in the picture → without them
ink         → the strokes, without those
typefaces   how near a mark is to a printed digit, or to a letter that looks like one
normalise   strokes → 28x28
strip       a line of writing, paper and all → what a swept network reads
"""

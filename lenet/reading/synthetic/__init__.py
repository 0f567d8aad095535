"""Writing that is made up for training.

texts           what a line says, and its label
forms, pen      how each character is written
glyphs          MNIST's digits, fonts, displays and blots
hand            → the characters in their places
page            → ink, among frames, rules and stray strokes
camera          → a picture
lines           all of that; or a line composed of any set of single characters
non_characters  what a network of single characters learns to reject
"""

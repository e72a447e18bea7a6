# A small net that trains from random weights in about a minute, and downloads nothing.
name: tiny
architecture: tiny
width: 32

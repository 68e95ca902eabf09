name: critic
